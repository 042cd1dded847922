package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// clientVariables belong to the client commands, and are no settings.
var clientVariables = []string{"TXMESH_URL", "TXMESH_API_KEY"}

// Override applies TXMESH_* variables, then KEY=VALUE pairs. It warns of variables that name no setting.
func (c *Config) Override(environ, sets []string) (warnings []string, err error) {
	defer func() { err = hideURLs(err) }()
	root := reflect.ValueOf(c).Elem()
	unknown, err := override(root, slices.Sorted(slices.Values(environ)), sets)
	if err == nil && len(unknown) > 0 {
		// They may belong to an entry that the pairs have added.
		unknown, err = override(root, unknown, sets)
	}
	for _, variable := range unknown {
		name, _, _ := strings.Cut(variable, "=")
		warnings = append(warnings, name+" names no setting, and is ignored")
	}
	return warnings, err
}

// override returns the variables that name no setting.
func override(root reflect.Value, environ, sets []string) (unknown []string, err error) {
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		rest, ours := strings.CutPrefix(name, "TXMESH_")
		if !ours || slices.Contains(clientVariables, name) {
			continue
		}
		if path, known := variablePath(root, rest); !known {
			unknown = append(unknown, variable)
		} else if err := set(root, path, value); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, pair := range sets {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("--set %s: write KEY=VALUE", keyStart.FindString(key))
		}
		if err := set(root, keyPath(strings.TrimSpace(key)), value); err != nil {
			return nil, fmt.Errorf("--set %w", err)
		}
	}
	return unknown, nil
}

// keyStart leaves out what follows a key, which may be a secret.
var keyStart = regexp.MustCompile(`^[\w.-]*`)

// tokenKey finds the name in a token's key, which may have dots of its own, as USDC.e has.
var tokenKey = regexp.MustCompile(`^chains\.([^.]+)\.tokens\.(.+?)\.(address|dollars|wait-for|functions\.[^.]+)$`)

// limitKey finds it in the key of a client's limit.
var limitKey = regexp.MustCompile(`^controls\.clients\.([^.]+)\.tokens\.(.+)\.(max-amount|max-amount-per-day)$`)

func keyPath(key string) []string {
	if parts := limitKey.FindStringSubmatch(key); parts != nil {
		return []string{"controls", "clients", parts[1], "tokens", parts[2], parts[3]}
	}
	if parts := tokenKey.FindStringSubmatch(key); parts != nil {
		return append([]string{"chains", parts[1], "tokens", parts[2]}, strings.Split(parts[3], ".")...)
	}
	return strings.Split(key, ".")
}

// set treats a dotted key as the YAML that it abbreviates.
func set(root reflect.Value, path []string, value string) error {
	node := scalar(value)
	for _, key := range slices.Backward(path) {
		node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar(key), node}}
	}
	return new(reader).assign(root, "", node)
}

// variablePath finds the setting that a variable's name spells. Chains and tokens must exist already,
// since a name in upper case cannot say how a new one is spelt.
func variablePath(v reflect.Value, name string) ([]string, bool) {
	keys, children := members(v)
	for i, key := range keys {
		spelt := strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(key))
		if name == spelt {
			return []string{key}, true
		}
		if rest, ok := strings.CutPrefix(name, spelt+"_"); ok {
			if path, ok := variablePath(children[i], rest); ok {
				return append([]string{key}, path...), true
			}
		}
	}
	return nil, false
}
