#define CRM
