package txmeshv1

import (
	"encoding/json"
	"testing"
)

// summaries returns the summary of each route of a description.
func summaries(t *testing.T, description []byte) map[string]string {
	t.Helper()
	var parsed struct {
		Paths map[string]map[string]struct{ Summary string }
	}
	if err := json.Unmarshal(description, &parsed); err != nil {
		t.Fatal(err)
	}
	routes := map[string]string{}
	for path, operations := range parsed.Paths {
		for verb, operation := range operations {
			routes[verb+" "+path] = operation.Summary
		}
	}
	if len(routes) == 0 {
		t.Fatal("the description has no route")
	}
	return routes
}

func TestEveryRouteHasASummaryOfItsOwn(t *testing.T) {
	routes := summaries(t, OpenAPI3)
	for route := range summaries(t, OpenAPI) {
		if _, found := routes[route]; !found {
			t.Errorf("OpenAPI 3 lacks %s: run scripts/generate", route)
		}
	}
	owners := map[string]string{}
	for route, summary := range routes {
		switch {
		case summary == "":
			t.Errorf("%s has no summary: give its rpc a comment", route)
		case owners[summary] != "":
			t.Errorf("%s has the summary of %s", route, owners[summary])
		}
		owners[summary] = route
	}
}
