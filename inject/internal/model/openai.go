package model

import "bytes"

var openAITools = toolTypes{
	"function":             clientRun,
	"custom":               clientRun,
	"namespace":            clientRun, // its own tools are judged one by one
	"local_shell":          clientRun,
	"apply_patch":          clientRun,
	"computer":             clientRun,
	"computer_use":         clientRun,
	"computer_use_preview": clientRun,

	"web_search":                webSearch,
	"web_search_*":              webSearch,
	"web_search_preview":        webSearch,
	"web_search_preview_*":      webSearch,
	"code_interpreter":          codeExecution,
	"code_interpreter_*":        codeExecution,
	"programmatic_tool_calling": codeExecution,
	"file_search":               stored,

	// But see judgeOpenAITool.
	"shell":       codeExecution,
	"tool_search": toolSearch,
	"mcp":         connector,
}

func openAIFormat() *format {
	tool := &place{
		fields: fields{
			"type":        typeName,
			"name":        toolsName,
			"execution":   {text: noteExecution},
			"environment": {text: ignore, fields: fields{"type": typeName}, judge: judgeEnvironment},
			"container":   {text: needs(stored), fields: fields{}},

			"parameters":    data,
			"output_schema": data,
			"function":      {fields: fields{"parameters": data}, marks: hasFunction}, // Chat Completions
			"headers":       data,
			"input_schema":  data, // in an mcp_list_tools item
			"annotations":   data, // likewise
		},
		judge: judgeOpenAITool,
	}

	part := objectOf(fields{
		"type":        typeName,
		"file_data":   media,
		"file":        objectOf(fields{"file_data": media}),
		"input_audio": objectOf(fields{"data": media}),
		"annotations": dataIn("output_text"),
	})
	parts := &place{text: ignore, items: part, fields: part.fields}

	item := &place{
		fields: fields{
			"type":              typeName,
			"id":                {text: ignore, marks: hasID},
			"role":              {text: ignore, marks: hasRole},
			"encrypted_content": {text: (*walker).noteCiphertext, marks: hasCiphertext},
			"result":            {text: (*walker).notePayload, items: unknown, fields: fields{}},
			"content":           {text: ignore, items: part, marks: hasContent},
			"output":            parts,
			"text":              {text: ignore, fields: outputFormat.fields},

			"arguments": dataIn("function_call", "tool_search_call", "mcp_call", "mcp_approval_request"),
			"input":     dataIn("custom_tool_call"),
			"action":    dataIn("web_search_call", "local_shell_call"),
			"results":   dataIn("web_search_call", "file_search_call"),
			"outputs":   dataIn("code_interpreter_call"),
			"error":     dataIn("mcp_call"),

			"internal_chat_message_metadata_passthrough": data, // Codex's
		},
		judge: judgeItem,
	}
	items := &place{text: ignore, items: item}

	choices := listOf(objectOf(fields{})) // they name tools, and define none
	byID := fields{"id": storedID}

	request := fields{
		"type":                 typeName,
		"model":                {text: noteOpenAIModel},
		"input":                items,
		"instructions":         items,
		"previous_response_id": previousID,
		"response_id":          previousID, // in response.inject
		"background":           {truth: needs(background)},
		"conversation":         {needs: stored, text: ignore, fields: fields{}},
		"prompt":               {needs: stored, fields: fields{"variables": {fields: fields{}, others: parts}}},
		"tool_choice":          {text: ignore, fields: fields{"tools": choices, "allowed_tools": objectOf(fields{"tools": choices})}},
		"text":                 outputFormat,
		"metadata":             data,
		"client_metadata":      data,

		// Chat Completions.
		"messages":           listOf(objectOf(fields{"content": parts, "audio": objectOf(byID), "annotations": data})),
		"functions":          listOf(&place{fields: fields{"parameters": data, "name": toolsName}, judge: judgeFunction}),
		"web_search_options": {needs: webSearch, fields: fields{}},
		"audio":              objectOf(fields{"voice": {text: ignore, fields: byID}}),
		"response_format":    objectOf(fields{"json_schema": objectOf(fields{"schema": data})}),
	}
	return &format{request: objectOf(request), anywhere: anywhere(tool)}
}

// openAIMediaFormat finds URLs and stored files wherever they are, and takes the rest for plain settings.
func openAIMediaFormat() *format {
	image := &place{text: fetchURL.text, fields: fields{}}
	image.items = image
	request := fields{"model": {text: (*walker).noteModel}, "image": image, "images": image, "mask": image}
	return &format{request: objectOf(request), anywhere: openAIFormat().anywhere}
}

// noteOpenAIModel knows that models such as gpt-5-search-api search with no tool.
func noteOpenAIModel(w *walker, in *object) error {
	if err := w.noteModel(in); err != nil || !bytes.Contains(bytes.ToLower(w.text), []byte("-search")) {
		return err
	}
	return w.need(webSearch)
}

func noteExecution(w *walker, tool *object) error {
	if w.is("client") {
		tool.marks |= searchesLocally
	}
	return nil
}

func judgeEnvironment(_ *walker, o, tool *object) error {
	if o.typ == "local" {
		tool.marks |= runsLocally
	}
	return nil
}

func judgeFunction(w *walker, o, _ *object) error {
	w.offer(o)
	return nil
}

func judgeOpenAITool(w *walker, o, _ *object) error {
	w.offer(o)
	switch {
	case o.typ == "shell" && o.has(runsLocally),
		o.typ == "tool_search" && o.has(searchesLocally),
		o.typ == "mcp" && o.has(hasServer): // which is a fetch
		return nil
	}
	return w.needTool(openAITools, o)
}

// judgeItem finds the items that the provider fills in from its store, by their id.
func judgeItem(w *walker, o, _ *object) error {
	var reference bool
	switch o.typ {
	case "item_reference":
		reference = true
	case "", "message":
		reference = o.has(hasID) && !o.has(hasRole|hasContent)
	case "reasoning", "compaction":
		reference = o.has(hasID) && !o.has(hasCiphertext)
	case "image_generation_call":
		reference = o.has(hasID) && o.payload.size == 0
		w.discount(o.payload)
	}
	if reference {
		return w.need(stored)
	}
	return nil
}
