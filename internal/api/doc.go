// Package api defines the admin API's wire types: the JSON that the server sends and
// receives. Each file holds the types of one resource; start with session.go.
//
// The OpenAPI document is generated from these types. A type's name is its schema's name,
// and the struct tags give the descriptions (doc) and the validation (enum, minimum and so
// on). The handlers are in the package server, and the Go client is in the package client.
package api
