"""Read the flags of a command from its parser."""

import argparse


def parser_of(command):
    """The parser that the command line of this command goes through."""
    from modeltests.cli.main import dispatch

    class Caught(Exception):
        pass

    def catch(parser, *_):
        raise Caught(parser)

    original, argparse.ArgumentParser.parse_intermixed_args = argparse.ArgumentParser.parse_intermixed_args, catch
    try:
        dispatch([command])
    except Caught as caught:
        return caught.args[0]
    finally:
        argparse.ArgumentParser.parse_intermixed_args = original


def flags(command):
    """By flag or position: whether it takes a value, whether it repeats, and its choices."""
    positions = iter(range(9))
    return {
        flag: [action.nargs != 0, isinstance(action, argparse._AppendAction), sorted(map(str, action.choices or ()))]
        for action in parser_of(command)._actions
        for flag in action.option_strings or [str(next(positions))]
    }
