package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/internal/input"
)

// A kind is a type of value and the one parser that reads it, whether it came
// as a flag, an action input or a variable.
type kind[T any] struct {
	name  string // stands for the value in help
	parse func(string) (T, error)
	// merge joins the values of a flag that is given twice. Without it the last wins.
	merge func(earlier, later T) (T, error)
}

// flag declares a setting. fallback is its default, spelled as a user would.
func (k kind[T]) flag(flags *pflag.FlagSet, target *T, name, fallback, usage string) {
	s := &setting{kind: k.name, fallback: fallback, store: k.storeIn(target)}
	if f := flags.VarPF(s, name, "", usage); k.name == boolean.name {
		f.NoOptDefVal = "true"
	}
}

func (k kind[T]) storeIn(target *T) func(texts []string) error {
	return func(texts []string) error {
		if len(texts) > input.MaxItems {
			return fmt.Errorf("it is given %d times: the limit is %d", len(texts), input.MaxItems)
		}
		for i, text := range texts {
			value, err := k.parse(text)
			if err == nil && i > 0 && k.merge != nil {
				value, err = k.merge(*target, value)
			}
			if err != nil {
				return err
			}
			*target = value
		}
		return nil
	}
}

// setting only collects text while pflag runs, and is parsed afterwards.
// pflag would quote a bad value in its error, and some values are secrets.
type setting struct {
	kind     string
	fallback string
	given    []string
	store    func(texts []string) error
}

func (s *setting) Type() string   { return s.kind }
func (s *setting) String() string { return s.fallback }

func (s *setting) Set(text string) error {
	if isSet(text) {
		s.given = append(s.given, text)
	}
	return nil
}

// isSet is false for an empty value, which is what an unset secret or variable
// of a workflow comes to.
func isSet(text string) bool { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) != "" }

func variableFor(flag string) string {
	return "RUNNERCTL_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// resolve gives each setting its value, and reports all the bad ones at once.
func (a *app) resolve(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		s, ok := f.Value.(*setting)
		if !ok {
			return
		}
		source, texts := a.lookUp(f.Name, s)
		if err := s.store(texts); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", source, err))
		}
	})
	if len(errs) > 0 {
		return input.Mistake(errors.Join(errs...))
	}
	return nil
}

func (a *app) lookUp(name string, s *setting) (source string, texts []string) {
	if len(s.given) > 0 {
		return "--" + name, s.given
	}
	if in, ok := a.inputs[name]; ok {
		return "input " + in.spelling, []string{in.value}
	}
	if text := os.Getenv(variableFor(name)); isSet(text) {
		return variableFor(name), []string{text}
	}
	if s.fallback != "" {
		return "the default of --" + name, []string{s.fallback}
	}
	return "", nil
}

// isGiven reports whether a flag, an input or a variable has set the flag.
func (a *app) isGiven(f *pflag.Flag) bool {
	withoutDefault := *f.Value.(*setting)
	withoutDefault.fallback = ""
	_, texts := a.lookUp(f.Name, &withoutDefault)
	return len(texts) > 0
}
