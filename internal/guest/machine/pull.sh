# shellcheck shell=bash
# A part of boot.sh. It begins the pulls, and await-pull.sh waits for them.

as_user() { runuser -u "$RUNNER_USER" -- "$@"; }

# Of the images that AWS and Ubuntu publish, some have the AWS CLI, and the others can install the helper.
ecr_password() {
    if has aws; then
        aws ecr get-login-password --region "$(cut -d. -f4 <<<"$1")"
    else
        has docker-credential-ecr-login || need "ECR's login helper" amazon-ecr-credential-helper{,} >&2
        docker-credential-ecr-login get <<<"$1" | grep -oP '"Secret":"\K[^"]+' ||
            ! echo "no login to ECR: the instance profile needs ecr:GetAuthorizationToken" >&2
    fi
}

# The login is the runner's user's, since the runner asks the registry again for a job's container.
# The lock keeps the logins to two registries from overwriting each other.
log_in_to_ecr() {
    local password
    [[ $1 == *.dkr.ecr*.*.amazonaws.* ]] && flock 9 && password=$(ecr_password "$1") &&
        as_user docker login -u AWS --password-stdin "$1" <<<"$password" >/dev/null
} 9>/run/runnerctl/login

# The pre-runner script may have logged in as either user, and its login comes first. Of the last error, the note leaves
# out a URL's query, which can hold a token, and what the runner would take for a command.
pull_image() {
    local said
    said=$({ docker pull -q "$1" || as_user docker pull -q "$1" || { log_in_to_ecr "${1%%/*}" && as_user docker pull -q "$1"; }; } 2>&1) ||
        note "cannot pull $1: $(tail -1 <<<"$said" | sed 's/?[^ ]*//g;s/#//g' | cut -c-200)"
}

for image in ${PULL//,/ }; do
    pull_image "$image" &
done
