on: workflow_dispatch
jobs:
  work:
    runs-on: ubuntu-latest
    steps:
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.RUNNERCTL_ROLE }}
          aws-region: us-east-1
      - id: start
        uses: OWNER/runnerctl@v1
        with:
          mode: start
          # Not a secret as far as Actions knows, like a token that a step has fetched.
          github-token: ${{ vars.TOKEN }}
          ec2-instance-type: g5.xlarge
          aws-resource-tags: '[{"Key": "note", "Value": ${{ toJSON(vars.TEXT) }}}]'
          pre-runner-script: ${{ vars.TEXT }}
          count: 2
      - env:
          TOKEN: ${{ vars.TOKEN }}
          OUTPUTS: ${{ toJSON(steps.start.outputs) }}
        run: |
          echo "the token is $TOKEN"
          echo "$OUTPUTS" >"$LAB_CACHE/outputs.json"
      - uses: OWNER/runnerctl@v1
        with:
          mode: stop
          github-token: ${{ vars.TOKEN }}
          ec2-instance-id: ${{ steps.start.outputs.instance-ids }}
