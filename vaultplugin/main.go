// Command txmesh-vault-plugin is a Vault secrets engine whose secp256k1 keys sign digests, and cannot be exported.
package main

import (
	"log"
	"os"
	"time"

	"github.com/hashicorp/vault/sdk/plugin"
)

// endWithVault ends the process once the server that started it is gone. One that is killed cannot ask for that.
func endWithVault() {
	for parent := os.Getppid(); os.Getppid() == parent; {
		time.Sleep(time.Second)
	}
	os.Exit(1)
}

func main() {
	go endWithVault()
	if err := plugin.ServeMultiplex(&plugin.ServeOpts{BackendFactoryFunc: newEngine}); err != nil {
		log.Fatal(err)
	}
}
