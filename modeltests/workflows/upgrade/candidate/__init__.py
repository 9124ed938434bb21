"""`qualify` for two models: is the candidate still good enough on these samples, and is it faster?"""
