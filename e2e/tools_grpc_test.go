//go:build e2e

package e2e

import (
	"encoding/binary"
	"io"
	"net/http"
	"testing"
)

// grpcClient is a Python program. It uses gRPC's C core, like the clients of most languages.
// The program sends each message of a stream only after the previous one has come back.
const grpcClient = `
import grpc, queue

channel = grpc.secure_channel("` + originHost + `:443", grpc.ssl_channel_credentials())
reply, call = channel.unary_unary("/test.Echo/Unary").with_call(b"hello", timeout=20)
print("unary:", reply.decode(), dict(call.trailing_metadata())["farewell"])

outbox = queue.Queue()
replies = channel.stream_stream("/test.Echo/Stream")(iter(outbox.get, None), timeout=20)
for message in b"one", b"two":
    outbox.put(message)
    print("stream:", next(replies).decode())
outbox.put(None)
print("stream:", list(replies), replies.code().name)

try:
    channel.unary_unary("/test.Echo/Missing")(b"", timeout=20)
except grpc.RpcError as error:
    print("error:", error.code().name, error.details())
`

// grpcEcho sends each message back. A message consists of a flag byte, a 4-byte length and a body.
func grpcEcho(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	prefix := make([]byte, 5)
	for {
		if _, err := io.ReadFull(r.Body, prefix); err != nil {
			break
		}
		_, _ = w.Write(prefix)
		_, _ = io.CopyN(w, r.Body, int64(binary.BigEndian.Uint32(prefix[1:])))
		_ = http.NewResponseController(w).Flush()
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	w.Header().Set(http.TrailerPrefix+"Farewell", "bye")
}

// grpcNotFound responds as gRPC servers do after an early error: with a single HEADERS frame, which
// also ends the stream.
func grpcNotFound(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header()["Content-Length"] = nil // A gRPC server does not send this header.
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", "5")
	w.Header().Set("Grpc-Message", "no such thing")
}

func TestGRPCUnaryStreamingAndErrors(t *testing.T) {
	forEachKind(t, tlsKinds, func(_ *testing.T, f *toolFixture) {
		f.mux.HandleFunc("POST /test.Echo/", grpcEcho)
		f.mux.HandleFunc("POST /test.Echo/Missing", grpcNotFound)
		f.writeFile("client.py", grpcClient)
		f.runTool("python3 client.py", "unary: hello bye\n", "stream: one\nstream: two\nstream: [] OK\n", "error: NOT_FOUND no such thing\n")
		f.assertRecorded("POST /test.Echo/Unary 200", "POST /test.Echo/Stream 200", "POST /test.Echo/Missing 200")
	})
}
