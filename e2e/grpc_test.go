//go:build e2e

package e2e

import (
	"encoding/binary"
	"io"
	"net/http"
	"testing"
)

// grpcClient uses gRPC's C core, as most languages do. It sends each message of the
// stream only once the one before has come back.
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

// grpcEcho sends each message back. One is a flag, a length of four bytes and a body.
func grpcEcho(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	for head := make([]byte, 5); ; {
		if _, err := io.ReadFull(r.Body, head); err != nil {
			break
		}
		_, _ = w.Write(head)
		_, _ = io.CopyN(w, r.Body, int64(binary.BigEndian.Uint32(head[1:])))
		_ = http.NewResponseController(w).Flush()
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	w.Header().Set(http.TrailerPrefix+"Farewell", "bye")
}

// grpcNotFound answers as servers do with an early error: in one frame of headers,
// which also ends the stream.
func grpcNotFound(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header()["Content-Length"] = nil // gRPC's servers send none
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", "5")
	w.Header().Set("Grpc-Message", "no such thing")
}

func TestGRPC(t *testing.T) {
	inWays(t, overTLS, func(_ *testing.T, w *workshop) {
		w.mux.HandleFunc("POST /test.Echo/", grpcEcho)
		w.mux.HandleFunc("POST /test.Echo/Missing", grpcNotFound)
		w.write("client.py", grpcClient)
		w.use("python3 client.py", "unary: hello bye\n", "stream: one\nstream: two\nstream: [] OK\n", "error: NOT_FOUND no such thing\n")
		w.wantListed("POST /test.Echo/Unary 200", "POST /test.Echo/Stream 200", "POST /test.Echo/Missing 200")
	})
}
