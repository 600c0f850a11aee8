package model

import "maps"

var anthropicTools = toolTypes{
	"custom":             clientRun,
	"bash_*":             clientRun,
	"text_editor_*":      clientRun,
	"memory_*":           clientRun,
	"computer_*":         clientRun,
	"computer_toolset_*": clientRun,
	"browser_toolset_*":  clientRun,
	"mcp_toolset":        clientRun, // it only configures one of mcp_servers

	"web_search_*":                 webSearch,
	"web_fetch_*":                  webFetch,
	"code_execution_*":             codeExecution,
	"bash_code_execution_*":        codeExecution,
	"text_editor_code_execution_*": codeExecution,
	"tool_search_tool_bm25":        toolSearch,
	"tool_search_tool_bm25_*":      toolSearch,
	"tool_search_tool_regex":       toolSearch,
	"tool_search_tool_regex_*":     toolSearch,
}

func anthropicFormat() *format {
	tool := &place{
		fields: fields{
			"type":           typeName,
			"name":           toolsName,
			"input_schema":   data,
			"input_examples": data,
			"configs":        data, // keyed by the names of tools
			"url_sources":    data, // names of tools
		},
		judge: func(w *walker, o, _ *object) error {
			w.offer(o)
			return w.needTool(anthropicTools, o)
		},
	}

	block := &place{}
	blocks := &place{text: ignore, items: block}
	block.fields = fields{
		"type": typeName,
		"source": {
			text:   textIn("search_result"),
			fields: fields{"type": typeName, "content": blocks, "data": {text: (*walker).notePayload}},
			judge:  judgeSource,
		},
		"tool":         objectOf(fields{"definition": tool}),
		"tool_changes": listOf(block),

		"signature":         ciphertext,
		"data":              ciphertext, // of redacted thinking
		"encrypted_content": ciphertext,

		"input":         dataIn("tool_use", "server_tool_use", "mcp_tool_use"),
		"citations":     dataIn("text"),
		"url":           {text: textIn("web_search_result", "web_fetch_result")},
		"tabs":          dataIn("browser_state"),
		"state_changes": dataIn("browser_state"),
	}
	// A server tool's result holds one block, not a list.
	block.fields["content"] = &place{text: ignore, items: block, fields: block.fields}

	params := fields{
		"system":   blocks,
		"messages": listOf(objectOf(fields{"content": blocks, "output_config": outputFormat})),
		"container": {
			text:   needs(stored),
			fields: fields{"id": storedID, "skills": listOf(&place{fields: fields{}, needs: stored})},
		},
		"thread": objectOf(fields{"previous_message_id": previousID}),

		"metadata":      data,
		"safeguards":    listOf(objectOf(fields{"classifier_context": data})), // Claude Code's auto mode
		"output_config": outputFormat,
		"output_format": objectOf(fields{"schema": data}),
		"fallbacks":     {text: ignore, items: objectOf(fields{"output_config": outputFormat})},
	}
	request := fields{
		"type":     typeName,
		"model":    {text: (*walker).noteModel},
		"requests": listOf(objectOf(fields{"params": objectOf(params)})),
	}
	maps.Copy(request, params)
	return &format{request: objectOf(request), anywhere: anywhere(tool)}
}

func judgeSource(w *walker, o, _ *object) error {
	if o.typ == "base64" {
		w.discount(o.payload)
	}
	return nil
}
