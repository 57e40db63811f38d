package s3

import (
	"crypto/sha256"
	"fmt"
	"net/http"
)

// Owner is the account that owns the bucket.
const Owner = "123456789012"

func etagOf(data []byte) string { return fmt.Sprintf(`"%.16x"`, sha256.Sum256(data)) }

// unmet returns the refusal of a call whose conditions do not hold, or the zero reply.
func (c call) unmet(data []byte, exists bool) reply {
	switch {
	case c.owner != "" && c.owner != Owner:
		return failure(http.StatusForbidden, "AccessDenied", "Access Denied")
	case c.ifMatch != "" && !exists:
		return failure(http.StatusNotFound, "NoSuchKey", "The specified key does not exist.")
	case c.op == Put && exists && c.createOnly, c.ifMatch != "" && c.ifMatch != etagOf(data):
		return failure(http.StatusPreconditionFailed, "PreconditionFailed", "At least one of the pre-conditions you specified did not hold")
	}
	return reply{}
}
