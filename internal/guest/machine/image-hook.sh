#!/bin/bash
# Our hooks end by sourcing this, with the path of the image's own hook, if it has one. That hook runs as the
# runner would have run it, and its failure fails the job.
case $1 in
*.js)
    node=(/actions-runner/externals/node??/bin/node)
    exec "${node[0]}" "$1"
    ;;
*.ps1) exec pwsh "$1" ;;
?*) exec bash -e -o pipefail "$1" ;;
esac
