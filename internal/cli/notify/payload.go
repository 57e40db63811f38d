package notify

import (
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"strings"

	"github.com/samber/lo"
)

// discordLimit is the most characters that Discord takes in a message.
const discordLimit = 2000

var (
	discordPath = regexp.MustCompile(`^(/api(?:/v\d+)?/webhooks/\d+/[^/]+)(?:/slack)?/?$`)
	teamsPath   = regexp.MustCompile(`/triggers/[^/]+/paths/invoke/?$`)
)

// payload returns where and what to post. The text is in Slack's format, which most services take as it is.
func payload(webhook, text string) (address string, body []byte) {
	var document any = map[string]string{"text": text}
	switch u, err := url.Parse(webhook); {
	case err != nil: // the post reports it
	case discordPath.MatchString(u.Path): // Discord takes that format at an address of its own
		u.Path = discordPath.ReplaceAllString(u.Path, "$1/slack")
		webhook, document = u.String(), map[string]string{"text": lo.Substring(text, 0, discordLimit)}
	case teamsPath.MatchString(u.Path): // a Teams workflow accepts anything, and then drops what is not a card
		document = teamsCard(html.UnescapeString(text))
	}
	body, _ = json.Marshal(document) // strings, lists and maps always encode
	return webhook, body
}

// teamsCard uses text runs, in which Teams reads no Markdown.
func teamsCard(text string) any {
	type object = map[string]any
	blocks := lo.Map(strings.Split(text, "\n"), func(line string, _ int) object {
		return object{"type": "RichTextBlock", "inlines": []object{{"type": "TextRun", "text": line}}}
	})
	card := object{"type": "AdaptiveCard", "version": "1.2", "body": blocks}
	return object{"type": "message", "attachments": []object{{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}}}
}
