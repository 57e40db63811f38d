# shellcheck shell=bash
# A part of boot.sh. Docker's daemon makes the pulls, so it needs the proxy too.
drop_in docker.service '[Service]' EnvironmentFile=/run/runnerctl/proxy.env
systemctl daemon-reload
