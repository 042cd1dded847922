storage "file" {
  path = "/vault/file"
}

listener "tcp" {
  address         = "0.0.0.0:8200"
  cluster_address = "127.0.0.1:8201"
  tls_disable     = true
}

plugin_directory = "/plugins"

# The container has no capability to lock memory, so keep swap off or encrypted.
disable_mlock = true
