// Package rdc is the Go client and server code of the gRPC package rdc, which
// AMD's stock clients speak. Run "buf generate" at the top of the repository
// after changing the .proto file.
package rdc
