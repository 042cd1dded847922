//go:build pkcs11

package hsm

import (
	"errors"
	"fmt"
	"sync"

	"github.com/miekg/pkcs11"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/custody/keys"
)

// maxIdle is how many sessions are kept open between calls.
const maxIdle = 32

// token is one of a module's.
type token struct {
	module   *pkcs11.Ctx
	settings config.PKCS11
	idle     chan pkcs11.SessionHandle

	loggingIn sync.Mutex
	// wrongPIN is kept, since a token locks after a few.
	wrongPIN error
}

// Open loads the module. It does not log in yet.
func Open(settings config.PKCS11) (keys.Custodian, error) {
	if settings.Module == "" {
		return nil, errors.New("custody.pkcs11.module: is missing")
	}
	// Trying an empty one would spend one of the few wrong PINs that a token allows.
	if settings.PIN == "" {
		return nil, errors.New("custody.pkcs11.pin: is missing; set it, best as TXMESH_CUSTODY_PKCS11_PIN")
	}
	module := pkcs11.New(settings.Module)
	if module == nil {
		return nil, fmt.Errorf("custody.pkcs11.module: %s cannot be loaded", settings.Module)
	}
	if err := module.Initialize(); err != nil && !is(err, pkcs11.CKR_CRYPTOKI_ALREADY_INITIALIZED) {
		return nil, fmt.Errorf("custody.pkcs11.module: %w", err)
	}
	return &token{module: module, settings: settings, idle: make(chan pkcs11.SessionHandle, maxIdle)}, nil
}

func is(err error, code pkcs11.Error) bool { return errors.Is(err, code) }

// with lends a session. After an error all are closed, so that a token which was away gets new ones.
func (t *token) with(use func(pkcs11.SessionHandle) error) (err error) {
	var session pkcs11.SessionHandle
	select {
	case session = <-t.idle:
	default:
		if session, err = t.logIn(); err != nil {
			return err
		}
	}
	if err := use(session); err != nil {
		_ = t.module.CloseSession(session)
		t.closeIdle()
		return err
	}
	select {
	case t.idle <- session:
	default:
		_ = t.module.CloseSession(session)
	}
	return nil
}

func (t *token) closeIdle() {
	for {
		select {
		case session := <-t.idle:
			_ = t.module.CloseSession(session)
		default:
			return
		}
	}
}

func (t *token) logIn() (pkcs11.SessionHandle, error) {
	t.loggingIn.Lock()
	defer t.loggingIn.Unlock()
	if t.wrongPIN != nil {
		return 0, t.wrongPIN
	}
	slot, err := t.slot()
	if err != nil {
		return 0, err
	}
	session, err := t.module.OpenSession(slot, pkcs11.CKF_SERIAL_SESSION|pkcs11.CKF_RW_SESSION)
	if err != nil {
		return 0, err
	}
	err = t.module.Login(session, pkcs11.CKU_USER, t.settings.PIN)
	if err == nil || is(err, pkcs11.CKR_USER_ALREADY_LOGGED_IN) {
		return session, nil
	}
	_ = t.module.CloseSession(session)
	if is(err, pkcs11.CKR_PIN_INCORRECT) {
		t.wrongPIN = errors.New("custody.pkcs11.pin: the token refuses it; it is not tried again until a restart")
		return 0, t.wrongPIN
	}
	return 0, err
}

func (t *token) slot() (uint, error) {
	slots, err := t.module.GetSlotList(true)
	if err != nil {
		return 0, err
	}
	for _, slot := range slots {
		if info, err := t.module.GetTokenInfo(slot); err == nil && info.Label == t.settings.Token {
			return slot, nil
		}
	}
	return 0, fmt.Errorf("custody.pkcs11.token: the module has none with the label %q", t.settings.Token)
}
