//go:build lab && linux

package shell

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/creack/pty"
	"github.com/gorilla/websocket"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// header starts each message of a session's stream.
type header struct {
	Length                   uint32 // up to PayloadLength
	Type                     [32]byte
	Schema                   uint32
	Created, Sequence, Flags uint64
	ID                       [16]byte
	Digest                   [32]byte
	PayloadType              uint32
	PayloadLength            uint32
}

// The payload types.
const (
	terminalData      = 1
	handshakeRequest  = 5
	handshakeComplete = 7
)

const resendAfter = 200 * time.Millisecond

// stream is the agent's end of one session.
type stream struct {
	socket   *websocket.Conn
	writing  sync.Mutex
	sent     uint64
	answered chan uint64 // the sequence numbers that the plugin acknowledges; closed when it hangs up
	input    chan []byte
}

func (s *stream) write(kind string, sequence uint64, payloadType uint32, payload []byte) {
	h := header{
		Length: uint32(binary.Size(header{}) - 4), Schema: 1, Created: uint64(time.Now().UnixMilli()), Sequence: sequence,
		Digest: sha256.Sum256(payload), PayloadType: payloadType, PayloadLength: uint32(len(payload)),
	}
	copy(h.Type[:], fmt.Sprintf("%-32s", kind))
	_, _ = rand.Read(h.ID[:])
	message, _ := binary.Append(nil, binary.BigEndian, h)
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.socket.WriteMessage(websocket.BinaryMessage, append(message, payload...)) // read notices a plugin that has gone
}

// send repeats a message until the plugin has taken it, as the agent does.
func (s *stream) send(payloadType uint32, payload []byte) {
	defer func() { s.sent++ }()
	for {
		s.write("output_stream_data", s.sent, payloadType, payload)
		for resend, waiting := time.After(resendAfter), true; waiting; {
			select {
			case sequence, open := <-s.answered:
				if !open || sequence == s.sent {
					return
				}
			case <-resend:
				waiting = false
			}
		}
	}
}

func (s *stream) read() {
	defer close(s.input)
	defer close(s.answered)
	early, next := map[uint64][]byte{}, uint64(0)
	for {
		_, message, err := s.socket.ReadMessage()
		if err != nil {
			return
		}
		var h header
		n, _ := binary.Decode(message, binary.BigEndian, &h)
		var ack struct{ AcknowledgedMessageSequenceNumber uint64 }
		if strings.HasPrefix(string(h.Type[:]), "acknowledge") {
			_ = json.Unmarshal(message[n:], &ack)
			s.answered <- ack.AcknowledgedMessageSequenceNumber
			continue
		}
		s.write("acknowledge", 0, 0, fmt.Appendf(nil, `{"AcknowledgedMessageSequenceNumber":%d}`, h.Sequence))
		if early[h.Sequence] = nil; h.PayloadType == terminalData {
			early[h.Sequence] = message[n:]
		}
		for keys, ok := early[next]; ok; keys, ok = early[next] {
			s.input <- keys
			next++
		}
	}
}

// ServeHTTP admits a plugin that has a session's token, and runs the session's command.
func (m *machine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer socket.Close()
	var hello struct{ TokenValue string }
	_ = socket.ReadJSON(&hello)
	sessions := m.instance.Sessions()
	at := slices.IndexFunc(sessions, func(s sandbox.Session) bool { return s.Token == hello.TokenValue })
	if at < 0 {
		m.Errorf("the plugin gave the token %q", hello.TokenValue)
		return
	}
	s := &stream{socket: socket, answered: make(chan uint64, 1<<12), input: make(chan []byte, 1<<12)}
	go s.read()
	s.send(handshakeRequest, []byte(`{"AgentVersion":"3.3.0.0","RequestedClientActions":[{"ActionType":"SessionType","ActionParameters":{"SessionType":"InteractiveCommands"}}]}`))
	s.send(handshakeComplete, []byte("{}"))
	m.run(s, sessions[at].Command)
	s.write("channel_closed", 0, 0, []byte("{}"))
	for range s.answered { //nolint:revive // a socket that closed first would make the plugin reconnect
	}
}

func (m *machine) run(s *stream, command string) {
	cmd := exec.CommandContext(m.Context(), "unshare", "--pid", "--kill-child", "--mount-proc", "--net",
		filepath.Join(lab.Root(), "test/runner/testdata/enter.sh"), m.root, m.runnerDir, "sh", "-c", command)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TERM=xterm-256color", "LANG=C.UTF-8"}
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 100, Cols: 300})
	if err != nil {
		m.Error(err)
		return
	}
	defer terminal.Close()
	go func() {
		for keys := range s.input {
			_, _ = terminal.Write(keys)
		}
		_ = cmd.Process.Kill() // the plugin has hung up
	}()
	for buffer := make([]byte, 1024); ; {
		n, err := terminal.Read(buffer)
		if err != nil {
			break
		}
		s.send(terminalData, buffer[:n])
	}
	_ = cmd.Wait() // Session Manager does not report the status
}
