# shellcheck shell=bash
# A part of boot.sh, for a machine that takes many jobs.

register() {
    local configure=(./config.sh)
    # config.sh refuses to run without ICU, although the program behind it can.
    has_icu || configure=(bin/Runner.Listener configure)
    # config.sh would copy the image's library path to .env, where it overrules the one that jobs should have.
    ACTIONS_RUNNER_INPUT_TOKEN=$REGISTER_TOKEN LD_LIBRARY_PATH='' runuser -u "$RUNNER_USER" -- "${configure[@]}" --unattended --replace \
        --url "$REGISTER_URL" --name "$RUNNER_NAME" --work _work --no-default-labels \
        ${REGISTER_LABELS:+--labels "$REGISTER_LABELS"} ${REGISTER_GROUP:+--runnergroup "$REGISTER_GROUP"}
}

stage register
retry $((BOOT_TIMEOUT / 10)) register
