# Tests talk to loopback only. These keep the AWS SDK and Terraform from calling out.
export AWS_EC2_METADATA_DISABLED := true
export CHECKPOINT_DISABLE := 1

# With the settings of scripts/build.sh, the tests and the binary share one cold build of the AWS SDK, which takes minutes.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

# A cache that two checkouts share reports the other's paths, which the exclusions do not match.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

.PHONY: build test race race-simulation race-serve lint lab-tools lab guests simulate simulate-serve simulate-ledger mutate bench generate

build: ## a static bin/runnerctl
	scripts/build.sh bin/runnerctl

test: ## everything that needs only Go
	go test ./...

race race-simulation race-serve: CGO_ENABLED := 1

race: ## the same under the race detector, with fewer histories and none of serve's single troubles
	go test -race $$(go list ./... | grep -v /simulation)
	$(MAKE) -j2 --output-sync race-simulation race-serve

# The detector makes a history about ten times slower.
race-simulation:
	go test -race ./test/simulation -histories 200

race-serve:
	go test -race ./test/simulation/serve -run NoHistory -histories 8

lint: ## the type check and golangci-lint, on the tests and the lab too; ruff and mypy
	go build ./...
	go vet -tags lab ./...
	tools=$$(scripts/lab-tools.sh) && "$$tools/golangci-lint" run
	tools=$$(scripts/lab-tools.sh) && PATH="$$tools:$$PATH" scripts/lint-python.sh

lab-tools:
	scripts/lab-tools.sh
	scripts/lab-packages.sh

# The guests run by themselves, because they keep every core busy.
lab: lab-tools ## the tests with real tools, which it installs, and ten of the guest cases
	go test -tags lab -count=1 -p 2 -timeout 15m $$(go list -tags lab ./test/... | grep -v -e /simulation -e /guest)
	go test -tags lab -count=1 -timeout 20m ./test/guest

guests: lab-tools ## every guest case, and the slow cases of setup
	go test -tags lab -count=1 -timeout 30m ./test/e2e -run 'Setup|SetUp' -every-case
	go test -tags lab -count=1 -timeout 60m ./test/guest -every-case

simulate: ## 100,000 random histories, in twenty parts, 10,000 with a ledger and 500 of serve
	$(MAKE) -j2 -k --output-sync simulate-serve simulate-ledger $(addprefix simulate-part-,$(shell seq 20))

simulate-serve:
	go test ./test/simulation/serve -run History -timeout 0 -histories 500

# The test gives a ledger to every fourth history, and skips the others.
simulate-ledger:
	go test ./test/simulation -run TestTheLedgerMatches -v -timeout 0 -histories 40000 -rapid.seed 3000000000
	go test ./test/simulation -run TestABrokenLedger -v -timeout 0 -histories 30000

simulate-part-%:
	go test ./test/simulation -run TestNoHistoryBreaksAnInvariant -v -timeout 0 -histories 5000 -rapid.seed $*00000000

mutate: ## take out each safeguard in turn; the simulation must notice
	go run ./test/simulation/mutate

bench: ## the figures in docs/figures.md
	go test ./reconcile -run '^$$' -bench Pass -benchtime 3x
	go test ./reconcile -run '^$$' -bench Crowd -benchtime 1x
	go test ./provision -run '^$$' -bench 'Start|Stop' -benchtime 8x
	go test ./provision -run '^$$' -bench Shortages -benchtime 1x
	go test ./cmd/runnerctl -run '^$$' -bench GPUs -benchtime 3x
	go test -tags lab ./test/engine -run '^$$' -bench . -benchtime 3x -timeout 20m
	go test -tags lab ./test/guest -run '^$$' -bench Boot -benchtime 2x
	go test ./test/simulation/serve -run '^$$' -bench OneJob -benchtime 8x
	go test ./test/simulation/serve -run '^$$' -bench 'Hundred|Idle|Thousand|Matrix|Silent|Locked' -benchtime 1x
	go test ./cmd/runnerctl -run '^$$' -bench Status -benchtime 1x
	go test ./reconcile ./internal/ledger -p 1 -run '^$$' -bench 'Ledger|Budget|Report' -benchtime 1x

generate: ## action.yml's inputs, the reference and the pools file's schema, from the flags
	go test ./cmd/runnerctl -run 'TheActionHas|TheReference|TheSchemaHas' -update
