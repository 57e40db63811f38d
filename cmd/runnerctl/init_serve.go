package main

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/runnerctl/runnerctl/examples"
)

const poolsSchemaFile = "docs/pools.schema.json"

func (o *initOptions) poolFiles(workflows string) []newFile {
	pools := o.fillIn(examples.Pools)
	if repo, ref, known := strings.Cut(o.action, "@"); known {
		pools = "# yaml-language-server: $schema=https://raw.githubusercontent.com/" + path.Join(repo, ref, poolsSchemaFile) + "\n" + pools
	}
	return []newFile{
		{filepath.Join(filepath.Dir(workflows), path.Base(defaultPoolsFile)), pools},
		{filepath.Join(workflows, examples.GPUFile), o.fillIn(examples.PoolJob)},
	}
}

func (o *initOptions) nextStepsOfServe(files []newFile) page {
	var arguments string
	if o.org.Owner != "" {
		arguments = " --org " + o.org.Owner
	}
	if o.auth == "app" {
		arguments += " --app-id ID --app-private-key KEY.pem"
	}
	arguments += o.ledgerArgument()
	var p page
	p.prose(written(files)...)
	p.prose("Next, at the top of the repository, as docs/serve.md describes:",
		"1. Check the pool, and the GPU quota: runnerctl doctor --pool gpu --engine ec2"+arguments,
		"2. Commit both files, and push them to the default branch.",
		"3. Leave this running: runnerctl serve"+arguments,
		"4. Run the first job: gh workflow run "+examples.GPUFile)
	return p
}
