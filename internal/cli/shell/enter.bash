#!/bin/bash
# Runs its arguments in the latest job's folder, which the runner names _work/REPOSITORY/REPOSITORY.
latest=
for parent in /actions-runner/_work/{*,.[!.]*}; do
    folder=$parent/${parent##*/}
    if [[ -d $folder && $folder -nt $latest ]]; then latest=$folder; fi
done
cd "${latest:-/actions-runner/_work}" 2>/dev/null || cd / || exit
exec "$@"
