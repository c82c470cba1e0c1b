<#list dependencyMap as entry>
<#assign library = entry.getKey()>

${library.groupId}:${library.artifactId} ${library.version}
<#if library.url??>
  Project: ${library.url}
</#if>
<#list library.licenses as license>
  License: ${license.name}<#if license.url??> <${license.url}></#if>
</#list>
</#list>
