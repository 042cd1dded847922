package kmstest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// AWS starts a stand-in, and returns the variables that lead the SDK to it and to nothing else.
func AWS(t testing.TB) (*Service, []string) {
	s := newService()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-amz-json-1.1")
		answer, err := s.answerAWS(r)
		if err != nil {
			kind := map[error]string{errThrottled: "ThrottlingException", errUnknown: "NotFoundException"}[err]
			answer = map[string]any{"__type": cmp.Or(kind, "ValidationException"), "message": err.Error()}
			w.WriteHeader(http.StatusBadRequest)
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(server.Close)
	return s, []string{
		"AWS_ENDPOINT_URL=" + server.URL, "AWS_REGION=eu-west-1", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func (s *Service) answerAWS(r *http.Request) (map[string]any, error) {
	var call struct {
		KeyID                                            string `json:"KeyId"`
		KeySpec, KeyUsage, MessageType, SigningAlgorithm string
		Message                                          []byte
	}
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		return nil, err
	}
	p256 := call.KeySpec == "ECC_NIST_P256"
	switch operation := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "TrentService."); {
	case !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/kms/aws4_request"):
	case operation == "CreateKey" && (p256 || call.KeySpec == "ECC_SECG_P256K1") && call.KeyUsage == "SIGN_VERIFY":
		name := "arn:aws:kms:eu-west-1:111122223333:key/" + rand.Text()
		s.create(name, p256)
		return map[string]any{"KeyMetadata": map[string]any{"Arn": name}}, nil
	case operation == "GetPublicKey":
		der, err := s.publicKey(call.KeyID)
		return map[string]any{"PublicKey": der}, err
	case operation == "Sign" && call.MessageType == "DIGEST" && call.SigningAlgorithm == "ECDSA_SHA_256":
		der, err := s.sign(call.KeyID, call.Message)
		return map[string]any{"Signature": der}, err
	}
	return nil, errors.New("the call is not one that a signing key takes")
}
