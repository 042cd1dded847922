package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/proto"
)

// strictJSON reads a body as one JSON value. The library would take the first of two, and drop the second.
type strictJSON struct{ runtime.JSONPb }

// protoPrefix is the library's, which it varies on purpose.
var protoPrefix = regexp.MustCompile(`^proto:\p{Zs}*(syntax error\p{Zs})?(?:\(line (\d+):(\d+)\):\p{Zs}*)?`)

func (j *strictJSON) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(message any) error {
		body, err := io.ReadAll(r)
		body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
		if err != nil || len(body) == 0 {
			return err
		}
		if err := j.UnmarshalOptions.Unmarshal(body, message.(proto.Message)); err != nil {
			return explainJSON(body, err)
		}
		return nil
	})
}

// explainJSON names the field at the line and column that the library's error has.
func explainJSON(body []byte, err error) error {
	field := ""
	cause := strings.Replace(protoPrefix.ReplaceAllString(err.Error(), "$1"), "syntax error", "syntax error:", 1)
	if at := protoPrefix.FindStringSubmatch(err.Error()); at != nil && at[2] != "" {
		line, _ := strconv.Atoi(at[2])
		column, _ := strconv.Atoi(at[3])
		rest := body
		for range line - 1 {
			_, rest, _ = bytes.Cut(rest, []byte("\n"))
		}
		for range column - 1 {
			_, size := utf8.DecodeRune(rest)
			rest = rest[size:]
		}
		field = fieldAt(body, int64(len(body)-len(rest)))
	}
	switch {
	// The library's words would repeat what may be an account's number.
	case bytes.Contains(body, []byte("umber\"")) && !strings.HasPrefix(cause, "unknown field"):
		cause = "is not valid JSON for this field; write numbers and names as strings, in quotes"
	case strings.HasPrefix(cause, "invalid value for string field"):
		cause += "; write it in quotes"
	case strings.HasSuffix(field, "expires_at"), strings.HasSuffix(field, "expiresAt"):
		cause += `; write a time such as "2030-01-31T12:00:00Z"`
	}
	return errors.New(strings.ToValidUTF8(fmt.Sprintf("%.200s: %.300s", cmp.Or(field, "body"), cause), "?"))
}

// fieldAt returns the path of the name or the value that starts at an offset, or nothing if the JSON is broken before
// that.
func fieldAt(body []byte, offset int64) string {
	type level struct {
		list, named bool
		name        string
		index       int
	}
	var levels []level
	for decoder := json.NewDecoder(bytes.NewReader(body)); len(levels) <= maxNesting; {
		token, err := decoder.Token()
		if err != nil {
			return ""
		}
		var path string
		switch top := len(levels) - 1; {
		case token == json.Delim('}') || token == json.Delim(']'):
			levels = levels[:top]
		case top < 0:
		case levels[top].list:
			levels[top].name = fmt.Sprintf("[%d]", levels[top].index)
			levels[top].index++
		default:
			levels[top].named = !levels[top].named
			if levels[top].named {
				levels[top].name = fmt.Sprint(".", token)
			}
		}
		if decoder.InputOffset() > offset {
			for _, l := range levels {
				path += l.name
			}
			return strings.TrimPrefix(path, ".")
		}
		if token == json.Delim('{') || token == json.Delim('[') {
			levels = append(levels, level{list: token == json.Delim('[')})
		}
	}
	return ""
}
