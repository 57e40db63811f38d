# Each Monday, puts last week's costs in the run's summary, and keeps a page to forward.
name: Runner costs

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions:
  id-token: write

jobs:
  report:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.RUNNERCTL_CLEANUP_ROLE }}
          aws-region: us-east-1
      - uses: OWNER/runnerctl@v1
        with:
          mode: report
          ledger: ${{ vars.RUNNERCTL_LEDGER }}
          since: last week
          until: last week
          html: costs.html
      - uses: actions/upload-artifact@v6
        with:
          name: costs
          path: costs.html
