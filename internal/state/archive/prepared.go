package archive

import (
	"context"
	"database/sql"
	"sync"
)

// prepared is a querier that parses each statement once, which takes SQLite longer than a look-up does. It must be
// given only a few different ones.
type prepared struct {
	db         *sql.DB
	statements sync.Map
}

func (p *prepared) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	statement, known := p.statements.Load(text)
	if !known {
		// Closing the database closes it.
		made, err := p.db.PrepareContext(ctx, text)
		if err != nil {
			return nil, err
		}
		statement, _ = p.statements.LoadOrStore(text, made)
	}
	return statement.(*sql.Stmt).QueryContext(ctx, args...)
}
