"""The record of one run on one GPU: its model, writer and reader. See docs/record-format.md."""

from cuconform.record.model import *
from cuconform.record.storage import FORMAT, Decoder, dumps, read, write
