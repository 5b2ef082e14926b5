#!/bin/sh
# Stands in for nvidia-smi. Link to it from a folder that holds its answers: `query`, `use`, `-L`, `topo`,
# `PIDS` and `xml`, with `.ID` added for a call with `-i ID`. Each answer is a shell script.
folder=$(dirname "$0")
case "$*" in
    --query-gpu=uuid,*) answer=use ;;
    --query-gpu=*) answer=query ;;
    "-q -d PIDS") answer=PIDS ;;
    "-q -x"*) answer=xml ;;
    *) answer=$1 ;;
esac
arguments=$*
case "$arguments" in
    *" -i "*) answer="$answer.${arguments##* -i }" ;;
esac
test -f "$folder/$answer" || exit 2
. "$folder/$answer"
