"""What `qualify` adds for two decoders: their `vocabulary`, the `windows` of tokens, and the check of later `steps`."""
