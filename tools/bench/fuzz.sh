#!/bin/bash
# How many programs a second does a search run, from its start to its end? Flags go to `fuzz`.
# On a GPU with 16 cores, the aims are 200 graph programs and 20 histories.
for kind in graphs history; do
  cuconform fuzz --kind $kind --seconds 60 "$@" |
    awk -v kind=$kind '/^[0-9,]+ programs in/ { gsub(",", ""); print kind ": " $1 / $4 " a second" }'
done
