package kmstest

import (
	"context"
	"encoding/pem"
	"errors"
	"net"
	"sync"
	"testing"

	"cloud.google.com/go/kms/apiv1/kmspb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// GCP starts a stand-in that serves Google's own protos, and returns the settings that name it.
func GCP(t testing.TB) (*Service, config.GCP) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testtool.Must(t, err)
	s, server := newService(), grpc.NewServer()
	kmspb.RegisterKeyManagementServiceServer(server, &google{service: s})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return s, config.GCP{KeyRing: "projects/p/locations/l/keyRings/r", Endpoint: "http://" + listener.Addr().String()}
}

type google struct {
	kmspb.UnimplementedKeyManagementServiceServer
	service *Service
	// generating has the versions that nobody has asked for yet. The first to ask is too early.
	generating sync.Map
}

func (g *google) CreateCryptoKey(_ context.Context, r *kmspb.CreateCryptoKeyRequest) (*kmspb.CryptoKey, error) {
	template := r.CryptoKey.GetVersionTemplate()
	p256 := template.GetAlgorithm() == kmspb.CryptoKeyVersion_EC_SIGN_P256_SHA256
	if (!p256 && template.GetAlgorithm() != kmspb.CryptoKeyVersion_EC_SIGN_SECP256K1_SHA256) ||
		template.GetProtectionLevel() != kmspb.ProtectionLevel_HSM {
		return nil, status.Error(codes.InvalidArgument, "secp256k1 needs an HSM")
	}
	name := r.Parent + "/cryptoKeys/" + r.CryptoKeyId
	g.service.create(name+"/cryptoKeyVersions/1", p256)
	g.generating.Store(name+"/cryptoKeyVersions/1", true)
	return &kmspb.CryptoKey{Name: name}, nil
}

func (g *google) GetPublicKey(_ context.Context, r *kmspb.GetPublicKeyRequest) (*kmspb.PublicKey, error) {
	if _, early := g.generating.LoadAndDelete(r.Name); early {
		return nil, status.Error(codes.FailedPrecondition, "its state is PENDING_GENERATION")
	}
	der, err := g.service.publicKey(r.Name)
	return &kmspb.PublicKey{Pem: string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))}, asStatus(err)
}

func (g *google) AsymmetricSign(
	_ context.Context, r *kmspb.AsymmetricSignRequest,
) (*kmspb.AsymmetricSignResponse, error) {
	der, err := g.service.sign(r.Name, r.Digest.GetSha256())
	return &kmspb.AsymmetricSignResponse{Signature: der}, asStatus(err)
}

func asStatus(err error) error {
	switch {
	case errors.Is(err, errThrottled):
		return status.Error(codes.ResourceExhausted, err.Error())
	case errors.Is(err, errUnknown):
		return status.Error(codes.NotFound, err.Error())
	}
	return err
}
