package units

import (
	"fmt"
	"strings"
	"time"
)

// None of these has a day and a month that could be taken for each other.
var (
	dayLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006",
		"January 2 2006", "Jan 2, 2006", "January 2, 2006",
	}
	monthLayouts = []string{"2006-1", "Jan 2006", "January 2006"}
	clockLayouts = []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04"}
	// A zone's name is left out, since Go takes one that it does not know for UTC.
	zoneLayouts = []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", "Z07", " UTC"}
)

// Moment reads the start or the end of a period. A day or a month stands for its beginning, and the zone is UTC unless
// another is given.
func Moment(text string) (time.Time, error) {
	layouts := append([]string(nil), monthLayouts...)
	for _, day := range dayLayouts {
		layouts = append(layouts, day)
		for _, clock := range clockLayouts {
			for _, zone := range zoneLayouts {
				layouts = append(layouts, day+clock+zone)
			}
		}
	}
	tidied := strings.ToUpper(strings.Join(strings.Fields(text), " "))
	for _, layout := range layouts {
		if at, err := time.Parse(layout, tidied); err == nil {
			return at.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is not a time such as 2030-01-31T12:00:00Z, or a date such as 2030-01-31",
		Quote(text))
}
