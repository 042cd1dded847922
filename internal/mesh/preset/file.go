package preset

import (
	"bytes"
	_ "embed"
	"strconv"
	"text/template"
)

//go:embed txmesh.yaml.tmpl
var fileText string

// Go's quoting of a string is valid in YAML too.
var fileTemplate = template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(fileText))

// File is a settings file for one chain on one machine.
type File struct {
	Chain
	URL, Listen string
	// DataDir and PasswordFile are relative to the file. PasswordFile is "" if the environment gives a way to the keys.
	DataDir, PasswordFile string
}

// Text returns the file, with its comments.
func (f File) Text() ([]byte, error) {
	var text bytes.Buffer
	err := fileTemplate.Execute(&text, f)
	return text.Bytes(), err
}
