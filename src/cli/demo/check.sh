#!/bin/sh
slug=$(echo 'Hello World' | sh slug.sh)
[ "$slug" = hello-world ] || { echo "expected hello-world, got $slug"; exit 1; }
