package notify

import (
	"cmp"
	"strings"
	"testing"
)

func TestEachServiceGetsAFormatThatItDelivers(t *testing.T) {
	text := "a &amp; b\n" + strings.Repeat("é", 3000)
	for webhook, want := range map[string]struct{ address, body string }{
		"https://hooks.slack.com/services/T/B/x":                                   {body: `{"text":"a \u0026amp; b`},
		"https://discord.com/api/webhooks/12/tok?thread_id=3":                      {"https://discord.com/api/webhooks/12/tok/slack?thread_id=3", `{"text":"a `},
		"https://discord.com/api/v10/webhooks/12/tok/slack":                        {body: `{"text":"a `},
		"https://x.logic.azure.com/workflows/1/triggers/manual/paths/invoke?sig=s": {body: `{"inlines":[{"text":"a \u0026 b","type":"TextRun"}]`},
	} {
		address, body := payload(webhook, text)
		if address != cmp.Or(want.address, webhook) || !strings.Contains(string(body), want.body) {
			t.Errorf("%s: got %s and %.200s", webhook, address, body)
		}
		if strings.Contains(webhook, "discord") && strings.Count(string(body), "é") >= discordLimit {
			t.Errorf("%s: the text is not cut", webhook)
		}
	}
}
