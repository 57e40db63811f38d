package runnerservice

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/golang-jwt/jwt/v4"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// FixEmbeddedIssues is the variable without which the steps inside a composite action leave no annotations. Whether
// github.com sets it is not known.
const FixEmbeddedIssues = "RunService.FixEmbeddedIssues"

// A Job is what a workflow file says that a job does. Its values may hold ${{ expressions }}.
type Job struct {
	Steps     []Step            `yaml:"steps"`
	Env       map[string]string `yaml:"env"`
	Outputs   map[string]string `yaml:"outputs"`
	Container map[string]string `yaml:"container"` // its image and options
	// Variables are the server's switches, such as FixEmbeddedIssues.
	Variables map[string]string `yaml:"-"`
}

// A Step has either Run or Uses.
type Step struct {
	ID    string            `yaml:"id"`
	Name  string            `yaml:"name"`
	If    string            `yaml:"if"` // success(), which is not added to a condition that is given
	Run   string            `yaml:"run"`
	Shell string            `yaml:"shell"`
	Uses  string            `yaml:"uses"` // OWNER/NAME[/PATH]@REF: see Service.AddAction
	With  map[string]string `yaml:"with"`
	Env   map[string]string `yaml:"env"`
}

// Define says what every job of that name does, in any run and attempt.
func (s *Service) Define(name string, job Job) {
	defer s.lock()()
	s.definitions[name] = job
}

type jobJSON struct {
	MessageType string                  `json:"messageType"`
	ID          string                  `json:"jobId"`
	DisplayName string                  `json:"jobDisplayName"`
	Plan        planJSON                `json:"plan"`
	Timeline    timelineJSON            `json:"timeline"`
	Variables   map[string]variableJSON `json:"variables"`
	Resources   resourcesJSON           `json:"resources"`
	Contexts    contextsJSON            `json:"contextData"`
	Env         []*templateJSON         `json:"environmentVariables,omitempty"`
	Outputs     *templateJSON           `json:"jobOutputs,omitempty"`
	Container   *templateJSON           `json:"jobContainer,omitempty"`
	Steps       []stepJSON              `json:"steps"`
}

type planJSON struct {
	ID string `json:"planId"`
}

type timelineJSON struct {
	ID string `json:"id"`
}

type variableJSON struct {
	Value string `json:"value"`
}

type resourcesJSON struct {
	Endpoints []endpointJSON `json:"endpoints"`
}

type endpointJSON struct {
	Name          string `json:"name"`
	URL           string `json:"url"`
	Authorization struct {
		Scheme     string `json:"scheme"`
		Parameters struct {
			AccessToken string `json:"AccessToken"`
		} `json:"parameters"`
	} `json:"authorization"`
}

// contextsJSON has all that the runner expects. Without the last three, it cannot evaluate an action's outputs.
type contextsJSON struct {
	GitHub   dictionaryJSON  `json:"github"`
	Strategy dictionaryJSON  `json:"strategy"`
	Needs    dictionaryJSON  `json:"needs"`
	Matrix   *dictionaryJSON `json:"matrix"`
}

type stepJSON struct {
	Type        string        `json:"type"`
	ID          string        `json:"id"`
	Name        string        `json:"name"`
	ContextName string        `json:"contextName"`
	DisplayName *templateJSON `json:"displayNameToken,omitempty"`
	Condition   string        `json:"condition"`
	Reference   referenceJSON `json:"reference"`
	Inputs      *templateJSON `json:"inputs,omitempty"`
	Env         *templateJSON `json:"environment,omitempty"`
}

type referenceJSON struct {
	Type           string `json:"type"`
	RepositoryType string `json:"repositoryType,omitempty"`
	Name           string `json:"name,omitempty"`
	Path           string `json:"path,omitempty"`
	Ref            string `json:"ref,omitempty"`
}

func (s *Service) renderJob(a *assignment, job Job) jobJSON {
	connection := endpointJSON{Name: "SystemVssConnection", URL: s.url + "/run/"}
	connection.Authorization.Scheme, connection.Authorization.Parameters.AccessToken = "OAuth", unsignedToken()
	out := jobJSON{
		MessageType: "RunnerJobRequest", ID: a.id, DisplayName: a.job.Name, Plan: planJSON{newUUID()}, Timeline: timelineJSON{newUUID()},
		Variables: map[string]variableJSON{
			"system.github.launch_endpoint":       {s.url},
			"system.github.results_endpoint":      {s.url},
			"system.github.token":                 {"ghs_workflow"},
			"DistributedTask.NewActionMetadata":   {"true"},
			"DistributedTask.EnhancedAnnotations": {"true"}, // Without it, ::notice is plain text.
		},
		Resources: resourcesJSON{[]endpointJSON{connection}},
		Contexts:  contextsJSON{GitHub: s.githubContext(a.job), Strategy: dictionary(), Needs: dictionary()},
		Outputs:   mapping(job.Outputs),
		Container: mapping(job.Container),
	}
	if env := mapping(job.Env); env != nil {
		out.Env = []*templateJSON{env}
	}
	for name, value := range job.Variables {
		out.Variables[name] = variableJSON{value}
	}
	for i, step := range job.Steps {
		out.Steps = append(out.Steps, step.render(cmp.Or(step.ID, fmt.Sprint("__step_", i+1))))
	}
	return out
}

// unsignedToken is a JWT, since the runner reads the claims of the tokens that it is given.
func unsignedToken() string {
	token := jwt.NewWithClaims(jwt.SigningMethodNone, jwt.RegisteredClaims{Subject: newUUID()})
	token.Header["alg"] = "None" // The runner knows this spelling alone.
	text, err := token.SigningString()
	if err != nil {
		panic(err) // Both parts are plain JSON.
	}
	return text + "."
}

func (s *Service) githubContext(job *sandbox.Job) dictionaryJSON {
	entries := []entryJSON{entry("server_url", s.url), entry("api_url", s.url+"/api/v3"), entry("event", dictionary())}
	for _, variable := range job.Run().Env() {
		if name, value, _ := strings.Cut(variable, "="); name != "GITHUB_ACTIONS" {
			entries = append(entries, entry(strings.ToLower(strings.TrimPrefix(name, "GITHUB_")), value))
		}
	}
	return dictionary(entries...)
}

func (step Step) render(id string) stepJSON {
	condition := strings.TrimSuffix(strings.TrimPrefix(step.If, "${{"), "}}")
	out := stepJSON{Type: "action", ID: newUUID(), Name: id, ContextName: id, Condition: cmp.Or(condition, "success()"), Env: mapping(step.Env)}
	if step.Name != "" {
		out.DisplayName = scalar(step.Name)
	}
	if step.Uses == "" {
		inputs := map[string]string{"script": step.Run}
		if step.Shell != "" {
			inputs["shell"] = step.Shell
		}
		out.Reference, out.Inputs = referenceJSON{Type: "script"}, mapping(inputs)
		return out
	}
	location, ref, _ := strings.Cut(step.Uses, "@")
	owner, rest, _ := strings.Cut(location, "/")
	name, path, _ := strings.Cut(rest, "/")
	out.Reference, out.Inputs = referenceJSON{"repository", "GitHub", owner + "/" + name, path, ref}, mapping(step.With)
	return out
}
