package sandbox

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

func (c *awsCall) getParameter() *awsError {
	var ask struct{ Name string }
	if err := readJSON(c, &ask); err != nil {
		return err
	}
	c.Targets = []string{ask.Name}
	value := c.region.parameters[ask.Name]
	if value == "" {
		return fail("ParameterNotFound", "")
	}
	type parameter struct {
		Name, Type, Value string
		Version           int
	}
	return writeJSON(c, struct{ Parameter parameter }{parameter{ask.Name, "String", value, 1}})
}

var parameterName = regexp.MustCompile(`^(/[\w.-]+){1,15}$`)

func (c *awsCall) putParameter() *awsError {
	var ask struct {
		Name, Value string
		Overwrite   bool
	}
	if err := readJSON(c, &ask); err != nil {
		return err
	}
	c.Targets = []string{ask.Name}
	switch {
	case !parameterName.MatchString(ask.Name), ask.Value == "", len(ask.Value) > 4096, strings.Contains(ask.Value, "{{"):
		return fail("ValidationException", "The name is not valid, or the value is empty, over 4096 bytes or refers to another parameter.")
	case c.region.parameters[ask.Name] != "" && !ask.Overwrite:
		return fail("ParameterAlreadyExists", "The parameter already exists.")
	}
	c.region.parameters[ask.Name] = ask.Value
	return writeJSON(c, struct{ Version int }{1})
}

// getParametersByPath gives ten at a time, and none from further down.
func (c *awsCall) getParametersByPath() *awsError {
	var ask struct{ Path, NextToken string }
	if err := readJSON(c, &ask); err != nil {
		return err
	}
	type parameter struct{ Name, Value string }
	var page struct {
		Parameters []parameter
		NextToken  string `json:",omitempty"`
	}
	for _, name := range slices.Sorted(maps.Keys(c.region.parameters)) {
		switch {
		case path.Dir(name) != path.Clean(ask.Path) || name <= ask.NextToken:
		case len(page.Parameters) == 10:
			page.NextToken = page.Parameters[9].Name
		default:
			page.Parameters = append(page.Parameters, parameter{name, c.region.parameters[name]})
		}
	}
	return writeJSON(c, page)
}

// Parameters returns the region's SSM parameters.
func (w *World) Parameters(region string) map[string]string {
	defer w.lock()()
	return maps.Clone(w.region(region).parameters)
}
