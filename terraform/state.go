package terraform

import (
	"encoding/json"
	"errors"
)

// State is the part of a state file that can be read without Terraform.
type State struct {
	Version   int
	Lineage   string // the same in all that descend from one first apply
	Outputs   map[string]struct{ Value json.RawMessage }
	Resources []struct {
		Module, Mode, Type, Name string
		Instances                []struct{ Attributes Attributes }
	}
}

// Attributes are those of a resource.
type Attributes map[string]any

// Text returns an attribute, or "" if it is unknown or no string.
func (a Attributes) Text(name string) string {
	text, _ := a[name].(string)
	return text
}

// ParseState reads a state file. An empty one has no resources.
func ParseState(data []byte) (s State, _ error) {
	if len(data) > 0 && (json.Unmarshal(data, &s) != nil || s.Version != 4) {
		return s, errors.New("it is not a Terraform state file")
	}
	return s, nil
}

// Managed returns the root module's resources of a type.
func (s State) Managed(resourceType string) (found []Attributes) {
	for _, r := range s.Resources {
		if r.Module == "" && r.Mode == "managed" && r.Type == resourceType {
			for _, instance := range r.Instances {
				found = append(found, instance.Attributes)
			}
		}
	}
	return found
}

// Output returns one of the state's outputs, or the zero value if it has none of that type.
func Output[T any](s State, name string) (value T) {
	_ = json.Unmarshal(s.Outputs[name].Value, &value)
	return value
}
