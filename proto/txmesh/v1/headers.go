package txmeshv1

// MeshHeader is the metadata in which a gateway names its mesh. A call that has it is refused by any other mesh.
const MeshHeader = "txmesh-mesh-id"
