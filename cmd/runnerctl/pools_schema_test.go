package main

import (
	"cmp"
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/runnerctl/runnerctl/examples"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pool"
)

const schemaPath = "../../" + poolsSchemaFile

// schema is the part of JSON Schema's draft 7, which editors know best, that the pools file needs.
type schema struct {
	Dialect     string `json:"$schema,omitempty"`
	Ref         string `json:"$ref,omitempty"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`

	Type    []string  `json:"type,omitempty"`
	Enum    []*string `json:"enum,omitempty"`
	Pattern string    `json:"pattern,omitempty"`
	Minimum *int      `json:"minimum,omitempty"`
	Maximum *int      `json:"maximum,omitempty"`

	Required      []string          `json:"required,omitempty"`
	Properties    map[string]schema `json:"properties,omitempty"`
	ByPattern     map[string]schema `json:"patternProperties,omitempty"`
	AllowsOthers  *bool             `json:"additionalProperties,omitempty"`
	MinProperties int               `json:"minProperties,omitempty"`
	MaxProperties int               `json:"maxProperties,omitempty"`
	Definitions   map[string]schema `json:"definitions,omitempty"`
}

// schemaOf allows null everywhere, since an empty value means "not set".
func schemaOf(f *pflag.Flag) schema {
	s := schema{Description: strings.ReplaceAll(f.Usage, " --", " ")}
	if f.DefValue != "" {
		s.Description += " (default: " + f.DefValue + ")"
	}
	types := "string number"
	switch kind := f.Value.Type(); {
	case strings.Contains(kind, "|"):
		for choice := range strings.SplitSeq(kind, "|") {
			s.Enum = append(s.Enum, &choice)
		}
		types, s.Enum = "string", append(s.Enum, nil)
	case kind == boolean.name:
		types, s.Pattern = "boolean string", "^(true|false|yes|no|on|off)$"
	case kind == duration.name: // only 0 needs no unit
		types, s.Minimum, s.Maximum = "string integer", new(0), new(0)
	case kind == "N":
		types, s.Minimum = "integer", new(0)
	case kind == "TAGS":
		types = "object array string"
	case takesList(f):
		types = "array string number"
	}
	s.Type = append(strings.Fields(types), "null")
	return s
}

func TestTheSchemaHasEachKey(t *testing.T) {
	keys, object := map[string]schema{}, []string{"object"}
	new(poolSettings).keyFlags().VisitAll(func(f *pflag.Flag) { keys[f.Name] = schemaOf(f) })
	aPool := schema{Ref: "#/definitions/pool"}
	want, err := json.MarshalIndent(schema{
		Dialect: "http://json-schema.org/draft-07/schema#", Title: "runnerctl's pools file", Description: "Generated from the flags by `make generate`.",
		Type: object, Required: []string{"pools"}, AllowsOthers: new(false),
		Properties: map[string]schema{"defaults": aPool, "pools": {
			Description: "each pool under its name, which a job gives in runs-on", Type: object, MinProperties: 1, MaxProperties: pool.MaxPools,
			ByPattern: map[string]schema{`^[\w.:/=+@-]{1,` + strconv.Itoa(input.MaxLabelLength) + `}$`: aPool}, AllowsOthers: new(false),
		}},
		Definitions: map[string]schema{"pool": {Type: []string{"object", "null"}, Properties: keys, AllowsOthers: new(false)}},
	}, "", "  ")
	if want = append(want, '\n'); *update {
		err = cmp.Or(err, os.WriteFile(schemaPath, want, 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	if strings.ReplaceAll(contentsOf(t, schemaPath), "\r\n", "\n") != string(want) {
		t.Errorf("%s is out of step; run `make generate`", poolsSchemaFile)
	}
}

func TestTheSchemaAndTheReaderAgree(t *testing.T) {
	compiled, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	const gpu = "pools:\n  gpu:\n    "
	for text, valid := range map[string]bool{
		examples.Pools: true, contentsOf(t, poolsFixture): true, gpu + "market:": true, gpu + "tags: [a=b]": true,

		gpu + "instance-typ: g5.xlarge": false, gpu + "count: 2": false, gpu + "github-token: x": false,
		gpu + "market: cheap": false, gpu + "max-lifetime: 12": false, gpu + "warm: -1": false, gpu + "warm: some": false,
		gpu + "scratch: maybe": false, gpu + "pre-runner-script: [a, b]": false,
		"defaults: {wram: 1}\n" + gpu: false, "warm: 1\n" + gpu: false, "defaults: {}": false, "pools: {}": false, "pools: {big gpu: }": false,
		"pools:\n" + numberedLines("  p%d:", pool.MaxPools+1): false,
	} {
		var document any // as the validator takes it
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		bySchema := compiled.Validate(document)
		if _, byReader := (poolsFile{text: text}).load(nil); (bySchema == nil) != valid || (byReader == nil) != valid {
			t.Errorf("%.200q should be valid: %t. The schema says %v, and the reader %v", text, valid, bySchema, byReader)
		}
	}
}
