#!/usr/bin/env bash
# Fills a small disk twice: steadily, and in one step. $0 is lnk.
set -eu
lnk() { "$0" agent "$@"; }
await_notice() { until lnk chat show cli:main | grep "$1"; do sleep 0.1; done; }

mkdir Link
mount -t tmpfs -o size=400m tmpfs Link
trap 'lnk stop' EXIT
lnk create main --harness fake --model echo
lnk start

lnk chat send '!sh echo begun; while head -c 2M /dev/zero >>big; do sleep 0.02; done'
await_notice 'filling the disk'
lnk chat send '!sh rm big; echo answered'

free=$(df --output=avail -B1 Link | tail -1)
# The turn's own records may find the disk full for a moment.
lnk chat send "!sh fallocate -l $((free - 1000000)) big; echo taken" || true
await_notice 'set aside'
lnk chat send '!sh echo answered'
