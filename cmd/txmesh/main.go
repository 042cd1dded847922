// Command txmesh gets transactions onto EVM chains exactly once.
package main

import (
	"os"

	"github.com/txmesh/txmesh/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
