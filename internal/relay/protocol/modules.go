package protocol

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// The types of Hyperlane's security modules that are supported.
const (
	routing           = 1
	aggregation       = 2
	messageIDMultisig = 5
	// noMetadata is the type of the trusted relayer and of the pausable module, among others.
	noMetadata = 6
)

// A recipient chooses its own module, which may lead to itself or to any number of others.
const (
	maxModuleDepth = 8
	maxModules     = 64
)

// maxCauseBytes bounds what is said of each of an aggregation's modules.
const maxCauseBytes = 400

// proof is what a module takes for a message.
type proof struct {
	metadata []byte
	// keys are those of the route that it takes the delivery from.
	keys []string
	// doubtful says that a module refuses the message now. Some take one only while it is being delivered.
	doubtful bool
}

// prover follows the security modules of one message.
type prover struct {
	route      Route
	message    []byte
	validators validators
	// leaves returns the message's places in the origin's trees.
	leaves func() ([]leaf, error)
	asked  int
}

func (p *prover) read(ctx context.Context, module common.Address, method string, args ...any) ([]any, error) {
	return hyperlaneABI.read(ctx, p.route.Chain, module.Hex(), method, args...)
}

func (p *prover) prove(ctx context.Context, module common.Address, depth int) (proof, error) {
	p.asked++
	if depth > maxModuleDepth || p.asked > maxModules {
		return proof{}, Undeliverable(fmt.Sprintf("its security modules are more than %d deep, or more than %d in all",
			maxModuleDepth, maxModules))
	}
	found, err := p.read(ctx, module, "moduleType")
	if err != nil {
		return proof{}, err
	}
	switch kind := found[0].(uint8); kind {
	case noMetadata:
		return p.withoutMetadata(ctx, module)
	case messageIDMultisig:
		return p.multisig(ctx, module)
	case aggregation:
		return p.aggregate(ctx, module, depth)
	case routing:
		found, err = p.read(ctx, module, "route", p.message)
		if _, reverts := errors.AsType[Undeliverable](err); reverts {
			return proof{}, Undeliverable(fmt.Sprintf("its security module %s has no route for it", module))
		} else if err != nil {
			return proof{}, err
		}
		return p.prove(ctx, found[0].(common.Address), depth+1)
	default:
		return proof{}, Undeliverable(fmt.Sprintf("its security module %s has type %d, which is not supported", module,
			kind))
	}
}

func (p *prover) withoutMetadata(ctx context.Context, module common.Address) (proof, error) {
	found, err := p.read(ctx, module, "trustedRelayer")
	if _, namesNone := errors.AsType[Undeliverable](err); namesNone {
		return p.unconditional(ctx, module)
	} else if err != nil {
		return proof{}, err
	}
	relayer := found[0].(common.Address).Hex()
	if !slices.Contains(p.route.Keys, relayer) {
		return proof{}, fmt.Errorf("%w: the recipient's security module takes it only from %s", ErrUntrusted, relayer)
	}
	return proof{keys: []string{relayer}}, nil
}

// unconditional is the proof for a module that needs nothing of a relayer, and may still say no, as a paused one does.
func (p *prover) unconditional(ctx context.Context, module common.Address) (proof, error) {
	found, err := p.read(ctx, module, "verify", []byte{}, p.message)
	_, reverts := errors.AsType[Undeliverable](err)
	if err != nil && !reverts {
		return proof{}, err
	}
	return proof{keys: p.route.Keys, doubtful: reverts || !found[0].(bool)}, nil
}

func (p *prover) multisig(ctx context.Context, module common.Address) (proof, error) {
	found, err := p.read(ctx, module, "validatorsAndThreshold", p.message)
	if err != nil {
		return proof{}, err
	}
	quorum := quorum{validators: found[0].([]common.Address), threshold: int(found[1].(uint8))}
	if quorum.threshold == 0 || quorum.threshold > len(quorum.validators) {
		return proof{}, Undeliverable(fmt.Sprintf("its security module %s wants %d of %d validators", module,
			quorum.threshold, len(quorum.validators)))
	}
	if !p.route.Patient {
		return proof{}, NotReady("it needs validators' signatures")
	}
	leaves, err := p.leaves()
	if err != nil {
		return proof{}, err
	}
	var metadata []byte
	err = Undeliverable("no merkle tree hook took it in, so no validator signs it")
	for _, leaf := range leaves {
		leaf.origin = [4]byte(p.message[originAt:senderAt])
		metadata, err = p.validators.gather(ctx, leaf, quorum)
		if err == nil {
			break
		}
	}
	return proof{metadata: metadata, keys: p.route.Keys}, err
}

func (p *prover) aggregate(ctx context.Context, module common.Address, depth int) (proof, error) {
	found, err := p.read(ctx, module, "modulesAndThreshold", p.message)
	if err != nil {
		return proof{}, err
	}
	modules, threshold := found[0].([]common.Address), int(found[1].(uint8))
	if threshold == 0 || threshold > len(modules) || len(modules) > maxModules {
		return proof{}, Undeliverable(fmt.Sprintf("its security module %s wants %d of %d modules", module, threshold,
			len(modules)))
	}
	choice := &choice{threshold: threshold, parts: make([][]byte, len(modules)), proof: proof{keys: p.route.Keys}}
	doubtful := map[int]proof{}
	var causes []string
	var waiting, untrusted int
	for i, part := range modules {
		partial, err := p.prove(ctx, part, depth+1)
		_, never := errors.AsType[Undeliverable](err)
		_, later := errors.AsType[NotReady](err)
		switch {
		case err == nil && partial.doubtful:
			doubtful[i] = partial
			continue
		case err == nil:
			if choice.take(i, partial) {
				return choice.join(), nil
			}
			continue
		case later:
			waiting++
		case errors.Is(err, ErrUntrusted):
			untrusted++
		case !never:
			return proof{}, err
		}
		causes = append(causes, fmt.Sprintf("%.*s", maxCauseBytes, err))
	}
	// A doubtful module is relied on only where no wait and no other key would do without it.
	for i := range modules {
		partial, is := doubtful[i]
		if is && choice.taken+waiting+untrusted < threshold && choice.take(i, partial) {
			return choice.join(), nil
		}
	}
	cause := fmt.Sprintf("its security module %s wants %d of its %d modules, and has %d: %s", module, threshold,
		len(modules), choice.taken, cmp.Or(strings.Join(causes, "; "), "they trust different keys"))
	switch {
	case choice.taken+waiting+untrusted < threshold:
		return proof{}, Undeliverable(cause)
	case untrusted > 0:
		return proof{}, distrust(cause)
	}
	return proof{}, NotReady(cause)
}

// distrust is ErrUntrusted in other words.
type distrust string

func (d distrust) Error() string { return string(d) }
func (distrust) Unwrap() error   { return ErrUntrusted }

// choice is the modules that an aggregation is to ask. It reverts with more than its threshold, as with fewer.
type choice struct {
	proof
	threshold, taken int
	// parts is nil for the modules that are left out.
	parts [][]byte
}

// take adds a module unless no one key would serve it and the others, and reports whether there are enough.
func (c *choice) take(i int, partial proof) bool {
	keys := slices.DeleteFunc(slices.Clone(c.keys), func(key string) bool { return !slices.Contains(partial.keys, key) })
	if len(keys) > 0 {
		c.keys = keys
		c.doubtful = c.doubtful || partial.doubtful
		c.parts[i] = append([]byte{}, partial.metadata...)
		c.taken++
	}
	return c.taken == c.threshold
}

// join writes where each module's metadata starts and ends, which is zero for one that is left out, and then all of it.
func (c *choice) join() proof {
	const rangeBytes = 8
	c.metadata = make([]byte, rangeBytes*len(c.parts))
	for i, part := range c.parts {
		if part == nil {
			continue
		}
		binary.BigEndian.PutUint32(c.metadata[rangeBytes*i:], uint32(len(c.metadata)))
		c.metadata = append(c.metadata, part...)
		binary.BigEndian.PutUint32(c.metadata[rangeBytes*i+rangeBytes/2:], uint32(len(c.metadata)))
	}
	return c.proof
}
