import sys
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

if not __package__:  # run as `python FOLDER`, which puts the folder on the path and not its parent
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
command = import_module(".command", __package__ or Path(__file__).resolve().parent.name)
parser = ArgumentParser("http_guard", description="Stop cut tool calls before they reach a program.")
command.configure(parser)
sys.exit(command.run(parser.parse_args()))
