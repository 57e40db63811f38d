package sandbox

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	pollHeldFor      = 50 * time.Second
	eventsPerMessage = 50
)

type setSession struct {
	id, owner string
	lastUsed  time.Time
}

// A setMessage belongs to its set until it is acknowledged, whichever session it was first sent to.
type setMessage struct {
	ID         int64         `json:"messageId"`
	Type       string        `json:"messageType"`
	Statistics setStatistics `json:"statistics"`
	Body       string        `json:"body"`
}

func (s *ScaleSet) hasSession() bool {
	return s.session != nil && s.w.now.Sub(s.session.lastUsed) < sessionLapsesAfter
}

func (c *setCall) openSession() reply {
	var ask struct{ OwnerName string }
	if json.Unmarshal(c.body, &ask) != nil || ask.OwnerName == "" {
		return exception(http.StatusBadRequest, "ArgumentException")
	}
	if c.set.hasSession() {
		return exception(http.StatusConflict, "RunnerScaleSetSessionConflictException")
	}
	c.set.session = &setSession{id: c.w.randomUUID(), owner: ask.OwnerName}
	return c.sessionReply(!c.w.troubles.NoQueue)
}

func (c *setCall) ownsSession() bool { return c.set.hasSession() && c.set.session.id == c.Targets[1] }

func (c *setCall) refreshSession() reply {
	if !c.ownsSession() || c.w.troubles.NoRefresh {
		return exception(http.StatusNotFound, "RunnerAdminException")
	}
	return c.sessionReply(true)
}

func (c *setCall) sessionReply(withQueue bool) reply {
	session, token, queue := c.set.session, "queue-"+c.w.randomText(30), ""
	session.lastUsed = c.w.now
	c.w.addSetToken(token, setToken{scope: c.set.scope, session: session}, queueTokenLasts)
	if withQueue {
		queue = fmt.Sprintf("%s%s%d?%s", c.w.githubURL, queuePath, c.set.ID, tenantQuery)
	}
	return jsonReply(http.StatusOK, struct {
		ID         string        `json:"sessionId"`
		Queue      string        `json:"messageQueueUrl,omitempty"`
		Token      string        `json:"messageQueueAccessToken"`
		Statistics setStatistics `json:"statistics"`
	}{session.id, queue, token, c.set.statistics()})
}

func (c *setCall) closeSession() reply {
	if !c.ownsSession() {
		return exception(http.StatusBadRequest, "RunnerScaleSetSessionExpiredException")
	}
	c.set.session = nil
	return noContent()
}

func (c *setCall) listOffers() reply {
	var offers []jobEvent
	for _, j := range c.set.offered {
		offers = append(offers, j.event("JobAvailable", nil))
	}
	if offers == nil {
		return noContent()
	}
	return listReply(offers...)
}

func (c *setCall) acquireJobs() reply {
	var asked, won []int64
	if json.Unmarshal(c.body, &asked) != nil || !c.w.troubles.Acquiring && len(c.set.offered) == 0 {
		return newReply(http.StatusNotFound, "text/plain", []byte("Not Found"))
	}
	for _, j := range slices.Clone(c.set.offered) {
		if slices.Contains(asked, j.ID) {
			c.set.offered, won = without(c.set.offered, j), append(won, j.ID)
			c.set.assign(j)
		}
	}
	return listReply(won...)
}

// pollHeldUntil gathers the news. It returns the zero time once there is something to answer with.
func (c *setCall) pollHeldUntil() time.Time {
	if c.refusal().status != 0 || c.w.troubles.EmptyPolls {
		return time.Time{}
	}
	s := c.set
	if c.pollBegan.IsZero() {
		c.pollBegan, c.lateAfter = c.w.now, len(s.events)
		if s.hasSession() {
			c.token.session.lastUsed = c.w.now.Add(pollHeldFor)
		}
		s.capacity, _ = strconv.Atoi(c.request.Header.Get("X-ScaleSetMaxCapacity"))
		s.polled = true
	}
	s.assignJobs()
	onlyLateStarts := c.w.troubles.LateStarts && c.lateAfter == 0 && len(s.events) > 0 &&
		!slices.ContainsFunc(s.events, func(e jobEvent) bool { return e.Type != "JobStarted" })
	if s.message == nil && !onlyLateStarts && (len(s.events) > 0 || s.statistics() != s.told && s.capacity > 0) {
		n := min(len(s.events), eventsPerMessage)
		s.message = &setMessage{ID: c.w.nextID(), Type: "RunnerScaleSetJobMessages"}
		if body, _ := json.Marshal(s.events[:n]); n > 0 { // plain structs
			s.message.Body, s.events = string(body), s.events[n:]
		}
	}
	if s.message != nil {
		return time.Time{}
	}
	return c.pollBegan.Add(pollHeldFor)
}

func (c *setCall) poll() reply {
	switch s := c.set; {
	case c.w.troubles.EmptyPolls:
		return reply{status: http.StatusOK, header: http.Header{}}
	case s.message == nil:
		return reply{status: http.StatusAccepted, header: http.Header{}}
	default:
		s.told = s.statistics()
		s.message.Statistics = s.told
		return jsonReply(http.StatusOK, s.message)
	}
}

func (c *setCall) acknowledge() reply {
	if m := c.set.message; m == nil || fmt.Sprint(m.ID) != c.Targets[1] {
		return newReply(http.StatusNotFound, "text/plain", []byte("Not Found"))
	}
	c.set.message = nil
	return noContent()
}
