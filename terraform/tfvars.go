package terraform

import (
	"encoding/json"
	"io/fs"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2/hclparse"
	"github.com/samber/lo"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

var variableBlock = regexp.MustCompile(`(?m)^variable "(\w+)"`)

// Variables returns the names of the module's variables.
func (m Module) Variables() []string {
	text, _ := fs.ReadFile(accountModules, string(m)+"/variables.tf") // it is embedded
	return lo.Map(variableBlock.FindAllStringSubmatch(string(text), -1), func(match []string, _ int) string { return match[1] })
}

// ParseVariables reads a .tfvars file or, if its name ends so, a .tfvars.json file. The values are as JSON has them.
func ParseVariables(name string, text []byte) (values map[string]any, _ error) {
	parser := hclparse.NewParser()
	file, faults := lo.Ternary(strings.HasSuffix(name, ".json"), parser.ParseJSON, parser.ParseHCL)(text, name)
	if faults.HasErrors() {
		return nil, faults
	}
	attributes, faults := file.Body.JustAttributes()
	given := map[string]ctyjson.SimpleJSONValue{}
	for key, attribute := range attributes {
		value, more := attribute.Expr.Value(nil)
		given[key], faults = ctyjson.SimpleJSONValue{Value: value}, faults.Extend(more)
	}
	if faults.HasErrors() {
		return nil, faults
	}
	encoded, err := json.Marshal(given)
	if err == nil {
		err = json.Unmarshal(encoded, &values)
	}
	return values, err
}
