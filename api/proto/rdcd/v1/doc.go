// Package rdcdv1 is the Go client and server code of the gRPC package rdcd.v1.
// Run "buf generate" at the top of the repository after changing a .proto file.
package rdcdv1
