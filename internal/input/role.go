package input

import (
	"fmt"
	"regexp"
)

var roleARN = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/[\w+=,.@/-]+$`)

// RoleARN reads the ARN of an IAM role.
func RoleARN(s string) (string, error) {
	s, err := Text(s)
	if err != nil {
		return "", err
	}
	if len(s) > longestRoleARN || !roleARN.MatchString(s) {
		return "", fmt.Errorf("%.80q is not a role's ARN: write arn:aws:iam::123456789012:role/NAME", s)
	}
	return s, nil
}
