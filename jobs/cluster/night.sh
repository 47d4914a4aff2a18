#!/usr/bin/env bash
# One night on an existing Ray cluster. Run it on one of the cluster's nodes, or submit it:
#
#   ray job submit --address http://HEAD:8265 --working-dir jobs/cluster -- \
#       bash night.sh REPOSITORY BRANCH FOLDER [JOB]
#
# FOLDER keeps the checkout and the results from night to night. The script fetches the repository
# itself, because a submitted working folder has no git history, and baselines follow that history.
set -euo pipefail
repository=${1:?give the repository} branch=${2:?give the branch} folder=${3:?give a lasting folder}
shift 3

git init --quiet -- "$folder/checkout"
cd -- "$folder/checkout"
git fetch --quiet -- "$repository" "refs/heads/$branch"
git checkout --quiet --force -B "$branch" FETCH_HEAD

status=0
harness run "$@" --address "${RAY_ADDRESS:-auto}" --results ../results --compare || status=$?
case $status in 0 | 1 | 3) harness report --results ../results ;; esac
exit $status
