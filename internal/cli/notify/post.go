package notify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	postTimeout = 15 * time.Second
	postTries   = 3
)

// post tries again only where the message has certainly not arrived. Its error holds no part of the URL.
func post(client *http.Client, url, text string) error {
	ctx, cancel := context.WithTimeout(context.Background(), postTimeout)
	defer cancel()
	url, body := payload(url, text)
	once := *cmp.Or(client, http.DefaultClient)
	// A redirect would turn the post into a GET, which succeeds and delivers nothing.
	once.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, postOnce(ctx, &once, url, body) }, backoff.WithMaxTries(postTries))
	if err != nil && ctx.Err() != nil {
		return errors.New("the webhook did not answer in time, so its message may be lost")
	}
	return err
}

func postOnce(ctx context.Context, client *http.Client, url string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(errors.New("the webhook's URL is not valid"))
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return errors.New("the webhook's host cannot be reached, so its message is lost. Check the URL and the network")
	} else if err != nil {
		return backoff.Permanent(errors.New("the connection to the webhook failed, so its message may be lost. Check the URL and its certificate"))
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	err = fmt.Errorf("the webhook answered %d %s, so its message is lost. Check that the URL is still valid", response.StatusCode, http.StatusText(response.StatusCode))
	if response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable {
		return err
	}
	return backoff.Permanent(err)
}
