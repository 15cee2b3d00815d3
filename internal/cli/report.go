package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/internal/audit"
)

func usageCommand() *cobra.Command {
	var from, to moment
	command := &cobra.Command{
		Use:   "usage FILE...",
		Short: "Report usage per user and pattern from audit logs",
		Long: `Read servers' audit logs and print CSV: one row for each user and each allow
pattern under which that user was given topics.

The files may come from several servers, in any order, and may be compressed
with gzip; - is standard input. A time is a date, which means midnight UTC, or
has the form 2027-01-04T14:30:00-05:00.`,
		Example: `  spillway usage audit.log audit.log.*.gz --from 2027-01-01 --to 2027-02-01 > january.csv`,
		RunE: func(command *cobra.Command, files []string) error {
			if !to.IsZero() && !from.Before(to.Time) {
				return errors.New("--to must be later than --from; the period ends just before it")
			}
			if err := checkLogFiles(files); err != nil {
				return err
			}
			report := audit.NewReport(from.Time, to.Time)
			return failure(interruptible(command.Context(), func() error {
				for _, file := range files {
					if err := readLog(command, report, file); err != nil {
						return err
					}
				}
				return report.WriteCSV(command.OutOrStdout())
			}))
		},
	}
	command.Flags().Var(&from, "from", "count records from this `TIME` on")
	command.Flags().Var(&to, "to", "count records before this `TIME`")
	return command
}

// checkLogFiles refuses a file that is named twice, since its messages would be billed twice.
func checkLogFiles(files []string) error {
	if len(files) == 0 {
		return errors.New("give at least one audit log")
	}
	var seen []os.FileInfo
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			if slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				return fmt.Errorf("%s is given twice", file)
			}
			seen = append(seen, info)
		}
	}
	return nil
}

func readLog(command *cobra.Command, report *audit.Report, file string) error {
	name, input, err := openInput(command, file)
	if err != nil {
		return err
	}
	defer input.Close()
	warnings, err := report.Read(name, input)
	for _, warning := range warnings {
		say(command, "%s", warning)
	}
	return err
}

// moment is a flag that holds a time.
type moment struct{ time.Time }

func (m *moment) Type() string { return "time" }

func (m *moment) String() string {
	if m.IsZero() {
		return ""
	}
	return m.Format(time.RFC3339Nano)
}

func (m *moment) Set(text string) (err error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if m.Time, err = time.Parse(layout, text); err == nil {
			return nil
		}
	}
	return errors.New("write a date such as 2027-01-04, or a time with its zone such as 2027-01-04T14:30:00Z")
}
