name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  # Nothing shows until every step that can be refused has passed, and the job can be run again from any point.
  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - id: major
        name: Find the major tag to move, unless this is a prerelease or mends an older release
        run: |
          major=${GITHUB_REF_NAME%%.*}
          newest=$(git tag --list "$major.*.*" --sort=version:refname | grep -v -e - | tail -n 1 || true)
          [[ $newest != "$GITHUB_REF_NAME" ]] || echo "tag=$major" >>"$GITHUB_OUTPUT"
      # GITHUB_TOKEN may not move a tag across a change of a workflow. A token with "Workflows: write" may.
      - name: See that the major tag can be moved
        if: steps.major.outputs.tag
        env:
          GH_TOKEN: ${{ secrets.RELEASE_TOKEN || github.token }}
          MAJOR: ${{ steps.major.outputs.tag }}
        run: |
          gh auth setup-git
          trap 'git push origin ":refs/tags/release-trial" || true' EXIT
          for commit in $(git rev-parse -q --verify "refs/tags/$MAJOR^{commit}") HEAD; do
            git push --force origin "$commit:refs/tags/release-trial" || {
              echo "::error::$MAJOR could not be moved, so nothing is released. Store a token with Contents and Workflows write as RELEASE_TOKEN."
              exit 1
            }
          done
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          check-latest: true
          cache: false # Nothing that another run wrote goes into a release.
      - run: scripts/release.sh "$GITHUB_REF_NAME"
      - name: Upload the files to a draft
        env:
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          files=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME
          cat >notes.md <<EOF
          Install it on Linux or macOS:

              curl -fsSL $files/get.sh | sh
          EOF
          case $(gh release view "$GITHUB_REF_NAME" --json isDraft --jq .isDraft || true) in
          true) gh release upload "$GITHUB_REF_NAME" dist/* --clobber ;;
          false) echo "It is published already, and its files stay as they are." ;;
          *) gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --notes-file notes.md --generate-notes --prerelease="$PRERELEASE" ;;
          esac
      - name: Build and push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx create --use
          docker buildx build --push --platform linux/amd64,linux/arm64 \
            --build-arg "VERSION=$GITHUB_REF_NAME" --build-arg "COMMIT=$(git rev-parse HEAD)" --build-arg "REPOSITORY=$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME" .
      - name: Publish the release
        run: gh release edit "$GITHUB_REF_NAME" --draft=false
      # Last, so that nobody on @v1 meets a release whose files are not there yet.
      - name: Move the major tag
        if: steps.major.outputs.tag
        env:
          GH_TOKEN: ${{ secrets.RELEASE_TOKEN || github.token }}
          MAJOR: ${{ steps.major.outputs.tag }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          git push --force origin "HEAD:refs/tags/$MAJOR"
          docker buildx imagetools create --tag "$image:$MAJOR" "$image:$GITHUB_REF_NAME"
